"""From pictures to the features that are stored."""
