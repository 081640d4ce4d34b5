"""The cost model, trials and selection. It knows languages and builds only by their protocols."""
