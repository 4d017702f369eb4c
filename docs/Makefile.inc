# The manual.
dist_doc_DATA += docs/configuration.md
dist_doc_DATA += docs/api.md docs/architecture.md
