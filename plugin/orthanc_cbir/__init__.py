"""Find similar cases in the Orthanc PACS."""
