"""The guarantee: the plan, its accountant, its random draws and the ledger."""
