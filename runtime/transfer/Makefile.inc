# Transfers.
