# A sign of life, 20 times a second by the wall clock.

string node
string instance  # changes when the node is restarted
