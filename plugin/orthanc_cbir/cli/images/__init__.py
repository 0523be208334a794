"""`orthanc-cbir import`, which loads images."""
