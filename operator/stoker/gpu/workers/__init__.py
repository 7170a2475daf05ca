"""Worker processes that load driver libraries, so that a hang cannot block the agent."""
