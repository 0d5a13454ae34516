"""A scenario's file, its plug-ins, and building the objects that it names."""
