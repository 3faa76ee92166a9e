"""The durable state: cards, runs and events. The only code that speaks SQL."""
