address: local  # an embedded Ray, even where RAY_ADDRESS is set
