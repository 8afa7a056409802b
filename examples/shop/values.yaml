nodeSelector: {tier: web}
