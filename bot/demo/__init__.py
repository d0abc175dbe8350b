"""The unmodified bot on the sandbox, with people, agents and a checklist. Only the command line imports it."""
