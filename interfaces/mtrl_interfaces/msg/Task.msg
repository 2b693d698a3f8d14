# An area that a job is to clean, and how far its passes have come.

string name
uint32 rank        # lower ranks go first, and equal ones in the quickest order
uint8 passes_done
uint32 pass_from   # the row of the job's `cleaned` at which the pass under way began
bool spare         # it is cleaned only if time is left
