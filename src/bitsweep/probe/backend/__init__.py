"""What a framework's backend must provide, and the parts that backends share."""
