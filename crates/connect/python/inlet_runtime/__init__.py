"""The Python that inlet starts: scripts, notebooks, pipelines and UDFs. The binary carries these files."""
