"""Container runtimes: the location of each one's config, and transactional edits of it."""
