"""Speed, memory and accuracy, each against a baseline that is measured in the same run."""
