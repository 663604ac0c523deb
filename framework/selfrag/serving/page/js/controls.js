// The preset, the strategy and the sliders, each with what it means.
import { fill, make } from "./dom.js";
import { settingsOf } from "./settings.js";
import { newId } from "./store.js";

/** A label, a control, and the words that describe it. */
function field(label, control, meaning, value) {
  control.id = newId();
  const described = make("p", { className: "quiet", id: `${control.id}-meaning` }, meaning);
  control.setAttribute("aria-describedby", described.id);
  return make("div", { className: "field" }, make("label", { htmlFor: control.id }, label), value, control, described);
}

function presetMeaning(name, about) {
  const { meaning, same_as: same } = about.preset_notes[name];
  return same.length
    ? `${meaning} On this model it is the same as ${new Intl.ListFormat("en").format(same)}.`
    : meaning;
}

function hintFor({ weighted, values }) {
  if (!weighted) return "This strategy does not choose among candidates, so it has no weights.";
  if (values.k === 1) return "This preset reads one passage, so the weights have little to choose among.";
  if (values.selector !== "weights") return "This preset uses no weights. Moving one turns them on.";
  return "Each weight says how much one value counts in a candidate’s score.";
}

export class Controls {
  /** What the controls stand at. The answer follows once the server has given it. */
  request;
  #presetMeaning = make("span", {});
  #strategyMeaning = make("span", {});
  #hint = make("p", { className: "quiet" });
  #sliders = make("div", { className: "fields" });
  #preset;
  #strategy;
  #about;
  #changed;

  constructor(about, request, changed) {
    [this.#about, this.#changed] = [about, changed];
    this.#preset = this.#menu("preset", Object.keys(about.presets), about.default);
    this.#strategy = this.#menu("strategy", about.strategies, about.strategy);
    const menus = [
      field("Preset", this.#preset, this.#presetMeaning),
      field("Strategy", this.#strategy, this.#strategyMeaning),
    ];
    this.element = make("div", {}, make("div", { className: "fields" }, menus), this.#hint, this.#sliders);
    this.show(request);
  }

  show(request) {
    const [about, settings] = [this.#about, settingsOf(request, this.#about)];
    // A stored answer may name a preset or a strategy that the server no longer has.
    const named = { preset: request.preset && settings.preset, strategy: request.strategy && settings.strategy };
    this.request = { ...request, ...named };
    [this.#preset.value, this.#strategy.value] = [settings.preset, settings.strategy];
    const { meaning, first_use: firstUse } = about.strategy_notes[settings.strategy];
    this.#presetMeaning.textContent = presetMeaning(settings.preset, about);
    this.#strategyMeaning.textContent = `${meaning} ${firstUse}`;
    this.#hint.textContent = hintFor(settings);
    const used = about.sliders.filter((slider) => settings.weighted || slider.every_strategy);
    const focused = this.#sliders.querySelector(":focus")?.name;
    fill(
      this.#sliders,
      used.map((slider) => this.#slider(slider, settings.values[slider.setting])),
    );
    if (focused) this.#sliders.querySelector(`[name="${focused}"]`)?.focus({ preventScroll: true });
  }

  reset() {
    this.#choose({ preset: null, strategy: null });
  }

  #choose(choice) {
    this.show({ ...this.request, ...choice, weights: {} });
    this.#changed({ request: this.request });
  }

  #menu(name, choices, usual) {
    const options = choices.map((choice) => new Option(choice === usual ? `${choice} (default)` : choice, choice));
    return make("select", { onchange: ({ target }) => this.#choose({ [name]: target.value }) }, options);
  }

  #slider({ setting, label, max, meaning, needs_weights_selector: needsWeights }, value) {
    const shown = make("span", { className: "value", ariaHidden: "true" }, value.toFixed(2));
    const range = {
      type: "range",
      name: setting,
      min: 0,
      max: Math.max(max, value),
      step: max > 1 ? 0.1 : 0.01,
      value,
    };
    const input = make("input", range);
    input.oninput = () => {
      shown.textContent = input.valueAsNumber.toFixed(2);
      const moved = { [setting]: input.valueAsNumber, ...(needsWeights && { selector: "weights" }) };
      this.request = { ...this.request, weights: { ...this.request.weights, ...moved } };
      this.#hint.textContent = hintFor(settingsOf(this.request, this.#about));
      this.#changed({ request: this.request, slider: setting });
    };
    return field(label, input, meaning, shown);
  }
}
