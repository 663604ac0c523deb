/** The preset, strategy and weights that a request is answered with, and which of them it leaves to the server. */
export function settingsOf(request, about) {
  const preset = request.preset in about.presets ? request.preset : about.default;
  const strategy = about.strategies.includes(request.strategy) ? request.strategy : about.strategy;
  const { weighted, abstain_below: own } = about.strategy_notes[strategy];
  const values = { ...about.presets[preset], ...(own !== null && { abstain_below: own }), ...request.weights };
  const unchanged = preset === about.default && strategy === about.strategy && !Object.keys(request.weights).length;
  return { preset, strategy, values, weighted, unchanged };
}
