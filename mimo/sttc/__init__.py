"""Space-time trellis codes: notation, trellises, decoding and design criteria."""
