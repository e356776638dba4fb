"""The engine, in layers. It knows no operator by name. docs/architecture.md has their order."""
