# A clean that ends at the dock or, if it has a goal, an errand that ends there.

PlanarPose dock
PlanarPose[<=1] goal
string place           # the goal's name, if it has one
Array zone             # (n, 2) corners of a polygon; none for the whole floor
bool dirt_first
float64 time_budget_s  # 0 for no limit
Array cleaned          # (n, 2) the way already cleaned; a row of NaN breaks the line
Area[] areas           # all of the room's, with the rules that hold in this job
Task[] tasks           # those to clean; with none, it is the zone or the whole floor
Rules rules            # as the job overrides them
string[] named         # the areas that `rules` is for; with none, all that it cleans
