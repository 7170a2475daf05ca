"""Access to the node's file system and programs: driver files, CDI and runtime configs."""
