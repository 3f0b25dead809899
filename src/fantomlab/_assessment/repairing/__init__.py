"""`repair`: mends the transitions that an audit finds, in the assembly of a target."""
