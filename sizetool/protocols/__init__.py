"""The interfaces between the search and the languages, transformations and evaluators."""
