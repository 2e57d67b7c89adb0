"""What SQL means here. The files in this folder cover our own front end; `upstream/` covers DataFusion."""
