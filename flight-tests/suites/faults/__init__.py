"""Full disks, damaged files and overload."""
