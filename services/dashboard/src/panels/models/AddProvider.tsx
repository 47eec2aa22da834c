import { Lock, PlugZap } from "lucide-react";
import { type ChangeEvent, type FormEvent, useState } from "react";
import { ApiError, type Of } from "../../api/client";
import { useChange, useMay, useRead } from "../../api/queries";
import { Button, LinkButton } from "../../ui/Button";
import { Buttons } from "../../ui/Dialog";
import { Checkbox, Field, Input, Select, TextArea } from "../../ui/Form";
import { lines, plural } from "../../ui/format";
import { Page } from "../../ui/Page";
import { Empty, Loaded, Problem } from "../../ui/States";
import style from "./Models.module.css";
import { Notes } from "./Notes";

const BLANK = { preset: "", url: "", key: "", name: "", dialect: "", models: "", context: "", headers: "" };
const NO_PRICES = { input: "", output: "" };

// The server's advice names the command's options.
const FIELDS: [RegExp, string][] = [
  [/: use --key-env VARIABLE or --key-stdin/, ""],
  [/--dialect or --preset/, "“Provider”, or “Dialect” under “More options”,"],
  [/ Or name a --preset\./, ""],
  [/a --preset/, "choose a provider"],
  [/with --model/, "in “Models”, under “More options”"],
  [/with --local/, "with the box above"],
  [/ --header-env reads your variable\./, ""],
  [/--name/, "name"],
  [/--replace/, "“Replace”"],
];

export function AddProvider() {
  const admin = useMay("admin");
  const presets = useRead("ListPresets", {}, { fixed: true });
  return (
    <Page title="Add a provider" parent={["/models/providers", "Providers"]}>
      <Loaded query={presets}>
        {(known) =>
          admin ? (
            <Form known={known} />
          ) : (
            <Empty icon={Lock} title="Only an admin can add a provider">
              It would serve every user of this server.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Form({ known }: { known: Of<"ListPresetsResponse"> }) {
  const [form, setForm] = useState({ ...BLANK, ...NO_PRICES });
  const [local, setLocal] = useState(false);
  const [replace, setReplace] = useState(false);
  const [mistake, setMistake] = useState("");
  const add = useChange("AddProvider");
  const preset = known.presets.find(({ name }) => name === form.preset);
  if (add.data) return <Added added={add.data} />;

  const bind = (name: keyof typeof form) => ({
    value: form[name],
    onChange: ({ target }: ChangeEvent<{ value: string }>) => setForm({ ...form, [name]: target.value }),
  });
  function choose(name: string) {
    // A key that was typed for one provider must not go to another.
    setForm({ ...form, preset: name, url: "", dialect: "", key: "", headers: "" });
    setLocal(known.presets.some((each) => each.name === name && each.local));
    add.reset();
  }
  function submit(event: FormEvent) {
    event.preventDefault();
    const headers = lines(form.headers).map((line) => /^([^:]+):(.*)$/.exec(line));
    setMistake(headers.includes(null) ? "Write each header on a line of its own, as “Name: value”." : "");
    if (headers.includes(null) || add.isPending) return;
    const facts = { context: number(form.context), input_price: number(form.input), output_price: number(form.output) };
    add.mutate({
      preset: form.preset,
      url: form.url,
      name: form.name,
      dialect: form.dialect,
      api_key: form.key.trim(),
      local,
      replace,
      models: lines(form.models).map((id) => ({ id, ...facts })),
      headers: Object.fromEntries(headers.map((header) => [header?.[1]?.trim(), header?.[2]?.trim()])),
    });
  }
  const taken = add.error instanceof ApiError && add.error.kind === "conflict" && /--replace/.test(add.error.message);
  const refusal = add.error && FIELDS.reduce((text, [option, field]) => text.replace(option, field), add.error.message);
  return (
    <form className={style.form} onSubmit={submit}>
      <p className="muted">Terret tries it first, which costs nothing. Then its models serve every user.</p>
      <Field label="Provider">
        <Select value={form.preset} onChange={({ target }) => choose(target.value)}>
          <option value="">Another, by its address</option>
          {[false, true].map((own) => (
            <optgroup key={`${own}`} label={own ? "Your own server" : "Cloud"}>
              {known.presets
                .filter((each) => each.local === own)
                .map(({ name, title }) => (
                  <option key={name} value={name}>
                    {title}
                  </option>
                ))}
            </optgroup>
          ))}
        </Select>
      </Field>
      <Field
        label="Address"
        hint={preset?.url ? "Leave it empty for the usual one." : "As Terret's server reaches it."}
      >
        <Input
          inputMode="url"
          required={!preset?.url}
          placeholder={preset?.url || "https://llm.example.com/v1"}
          {...bind("url")}
          onChange={(event) => {
            bind("url").onChange(event);
            // The same server at another address may be anyone's, so the user has to say so again.
            if (preset?.local && !form.url) setLocal(false);
          }}
        />
      </Field>
      <Field label="API key" hint="It is stored encrypted, and never shown again.">
        <Input type="password" autoComplete="new-password" required={preset?.needs_key && !form.url} {...bind("key")} />
      </Field>
      <Field label="Name" hint="Optional. Its models are known as name/id.">
        <Input placeholder={preset?.name} {...bind("name")} />
      </Field>
      <Checkbox checked={local} onChange={({ target }) => setLocal(target.checked)}>
        It runs on our own hardware, so local-only work may use it
      </Checkbox>
      <details className={style.more}>
        <summary>More options</summary>
        <div className="stack">
          <Field label="Dialect">
            <Select {...bind("dialect")}>
              <option value="">The usual ({preset?.dialect ?? "openai-chat"})</option>
              {known.dialects.map((dialect) => (
                <option key={dialect}>{dialect}</option>
              ))}
            </Select>
          </Field>
          <Field
            label="Models"
            hint="One id a line, to offer only these. A server that cannot list its own needs them."
          >
            <TextArea spellCheck={false} {...bind("models")} />
          </Field>
          {form.models.trim() && (
            <div className={style.thirds}>
              <Field label="Context" hint="Tokens">
                <Input type="number" min={512} {...bind("context")} />
              </Field>
              <Field label="Input price" hint="USD for a million">
                <Input type="number" min={0} step="any" {...bind("input")} />
              </Field>
              <Field label="Output price" hint="USD for a million">
                <Input type="number" min={0} step="any" {...bind("output")} />
              </Field>
            </div>
          )}
          <Field label="Headers" hint="One “Name: value” a line. They are kept like the key.">
            <TextArea spellCheck={false} autoComplete="off" {...bind("headers")} />
          </Field>
        </div>
      </details>
      <Problem error={mistake || refusal} />
      {(taken || replace) && (
        <Checkbox checked={replace} onChange={({ target }) => setReplace(target.checked)}>
          Replace the provider that was added before
        </Checkbox>
      )}
      <Buttons>
        <LinkButton href="/models/providers">Cancel</LinkButton>
        <Button type="submit" look="primary" busy={add.isPending}>
          Try it and add it
        </Button>
      </Buttons>
    </form>
  );
}

function Added({ added: { provider, models, warnings } }: { added: Of<"AddProviderResponse"> }) {
  const name = provider?.name ?? "";
  const unpriced = models.filter((model) => model.input_price === undefined).length;
  return (
    // The button that had the focus is gone.
    <div className={style.form} tabIndex={-1} ref={takeFocus}>
      <Empty icon={PlugZap} title={`Added ${name}, with ${plural(models.length, "model")}`}>
        Runs can use it from now on.
        <LinkButton look="primary" href={`/models?${new URLSearchParams({ provider: name })}`}>
          See its models
        </LinkButton>
      </Empty>
      <Notes
        notes={[
          ...warnings,
          unpriced > 0 && `${plural(unpriced, "model")} of unknown price cannot be used under a budget.`,
        ]}
      />
    </div>
  );
}

function takeFocus(element: HTMLElement | null) {
  element?.focus();
}

function number(text: string): number | undefined {
  return text ? Number(text) : undefined;
}
