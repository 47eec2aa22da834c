// Where `terret login` sends its user.
import { CircleCheck, CircleX } from "lucide-react";
import type { FormEvent } from "react";
import { useLocation } from "wouter";
import { useChange, useRead } from "../../api/queries";
import { Button, LinkButton } from "../../ui/Button";
import { Buttons } from "../../ui/Dialog";
import { Field, Input } from "../../ui/Form";
import { Time } from "../../ui/Marks";
import { Card, Facts, Figures, Page } from "../../ui/Page";
import { Empty, Loaded, Problem } from "../../ui/States";
import style from "../settings/Settings.module.css";

export function TerminalLogin({ code }: { code?: string }) {
  return (
    <Page title="Sign a terminal in" parent={["/settings/tokens", "Tokens"]}>
      <div className={style.column}>{code ? <Decide key={code} user_code={code} /> : <AskForCode />}</div>
    </Page>
  );
}

function AskForCode() {
  const [, go] = useLocation();
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    go(`/settings/login/${String(new FormData(event.currentTarget).get("code")).replace(/[^a-z-]/gi, "")}`);
  }
  return (
    <form className="stack" onSubmit={submit}>
      <Field label="The code that the terminal shows">
        <Input name="code" autoCapitalize="characters" required />
      </Field>
      <Buttons>
        <Button type="submit" look="primary">
          Continue
        </Button>
      </Buttons>
    </form>
  );
}

function Decide({ user_code }: { user_code: string }) {
  const me = useRead("GetIdentity", {}).data;
  const login = useRead("GetLogin", { user_code }, { fixed: true });
  const decide = useChange("DecideLogin");
  if (decide.isSuccess) {
    const { confirm } = decide.variables;
    return (
      <div role="status">
        <Empty
          icon={confirm ? CircleCheck : CircleX}
          title={`The terminal is ${confirm ? "signed in" : "turned away"}`}
        >
          <LinkButton href="/settings/tokens">Your tokens</LinkButton>
        </Empty>
      </div>
    );
  }
  return (
    <Loaded query={login}>
      {({ user_code: shown, name, address, created_at }) => (
        <Card className="stack">
          <Figures figures={[["Code", shown]]} />
          <Facts
            facts={[
              ["It calls itself", name],
              ["From", address],
              ["Asked at", <Time key="time" at={created_at} />],
            ]}
          />
          <p>
            Confirm only if you have just run <code>terret login</code> yourself, and it shows this code. Whoever is at
            that terminal can then act as <strong>{me?.user}</strong>.
          </p>
          <Problem error={decide.error} />
          <Buttons>
            <Button onClick={() => decide.mutate({ user_code, confirm: false })}>Refuse</Button>
            <Button look="primary" busy={decide.isPending} onClick={() => decide.mutate({ user_code, confirm: true })}>
              Confirm
            </Button>
          </Buttons>
        </Card>
      )}
    </Loaded>
  );
}
