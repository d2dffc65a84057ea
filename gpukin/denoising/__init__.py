"""Remove noise from dynamic images, by letting each voxel borrow from the rest of its scan."""
