"""The service beside Orthanc: it follows the archive, encodes its images, and searches them."""
