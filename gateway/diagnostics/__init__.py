"""What helps to find the cause of a failure: the log of failures behind `gateway explain`, and captures."""
