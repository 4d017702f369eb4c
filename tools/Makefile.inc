# The gpumem command.
