"""The part that runs inside Orthanc: routes, buttons, access rules and supervision.

It imports only the standard library, so that nothing of ours can take the PACS down. It runs on
whichever Python Orthanc embeds, 3.8 or later.
"""
