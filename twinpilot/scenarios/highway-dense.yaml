# Traffic that neither the policy nor the adapter was trained on. Some crashes are unavoidable.
extends: highway

sim:
  config:
    vehicles_density: 1.5
