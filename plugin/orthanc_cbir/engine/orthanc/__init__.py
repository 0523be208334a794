"""Orthanc as the engine sees it: typed resources, its REST API, and permission checks."""
