"""What every folder may use: errors, their wording, and one grammar for each kind of value."""
