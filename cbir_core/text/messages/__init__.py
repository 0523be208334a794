"""Reads the reports in HL7 v2 messages and FHIR resources, as `POST /cbir/reports` takes them."""
