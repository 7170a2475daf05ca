"""CRD revisions and the migration of stored objects."""
