"""What people wrote: notes, reports and findings."""
