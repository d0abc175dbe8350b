"""Spend is recorded in a ledger, added up for reports, and held against budgets."""
