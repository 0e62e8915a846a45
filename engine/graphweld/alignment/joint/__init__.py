"""The linking step of `integrate`: clusters the entities of any number of sources, and the duplicates within each."""
