"""What a request may ask beyond one answer to its own body: to recall, to be stored, to run alone, to run only once.

It stands between the server and the pipeline, and reaches a model through the pipeline alone.
"""
