# The manual.
dist_doc_DATA += docs/configuration.md
