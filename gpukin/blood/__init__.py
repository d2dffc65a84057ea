"""From blood samples to an input function. Arrays in, arrays out."""
