# Where the code of each managed file that has gone is now, so that an update can tell a user who
# had edited it. Paths are relative to lyman/. An empty list means that the code was dropped.
