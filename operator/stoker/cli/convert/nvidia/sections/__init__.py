"""Pure converters, one for each section of the policy."""
