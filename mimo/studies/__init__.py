"""What users run: each study joins the mathematics to the batch engine."""
