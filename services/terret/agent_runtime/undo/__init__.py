"""Snapshots of a workspace around each change, and the operation log that undoes them."""
