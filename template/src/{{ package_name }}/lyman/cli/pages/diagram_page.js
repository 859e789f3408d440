MAIN.append(
  el("p.muted", "Open the circuit with a click or Enter, and then any gang inside it."),
  diagram(DATA),
);
