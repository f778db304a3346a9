"""Every sentence about a finding, made from facts. Nothing reads these sentences back."""
