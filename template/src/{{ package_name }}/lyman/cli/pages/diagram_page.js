MAIN.append(
  el("p.muted", "Click the circuit to open it, and then any gang inside it."),
  diagram(DATA),
);
