// What belongs to this browser, and to the user who is signed in.
import { useMutation } from "@tanstack/react-query";
import { Check, LogOut } from "lucide-react";
import { useState } from "react";
import { useRead } from "../../api/queries";
import { signOut } from "../../api/signIn";
import { useLayout } from "../../shell/layout";
import { Action, Button, LinkButton } from "../../ui/Button";
import { Checkbox, Choices } from "../../ui/Form";
import { words } from "../../ui/format";
import { Section } from "../../ui/Page";
import { Loaded, Problem } from "../../ui/States";
import { turnOn, useNotifications } from "./notifications";
import { Row, Rows } from "./Row";
import style from "./Settings.module.css";

const THEMES = (["system", "light", "dark"] as const).map((theme) => [theme, words(theme)] as const);

export function Personal() {
  const theme = useLayout((layout) => layout.theme);
  const [reset, setReset] = useState(false);
  const notifying = useNotifications(({ on }) => on) && Notification.permission === "granted";
  const allow = useMutation({ mutationFn: turnOn });
  function resetLayout() {
    const { docked, front, dockWidth, hidden } = useLayout.getInitialState();
    useLayout.setState({ docked, front, dockWidth, hidden });
    setReset(true);
  }
  return (
    <div className={style.column}>
      <Section title="This browser">
        <Rows>
          <Row title="Theme">
            <Choices
              label="Theme"
              value={theme}
              options={THEMES}
              onChange={(next) => useLayout.setState({ theme: next })}
            />
          </Row>
          <Row title="Desktop notifications" about="When a request for approval comes while you are in another window.">
            <Checkbox
              checked={notifying || allow.isPending}
              onChange={({ target }) => (target.checked ? allow.mutate() : useNotifications.setState({ on: false }))}
            >
              Notify me
            </Checkbox>
            <Problem error={allow.error} />
          </Row>
          <Row title="Layout" about="Closes the docked panels, and brings every summary back to the overview.">
            <Button icon={reset ? Check : undefined} onClick={resetLayout} onBlur={() => setReset(false)}>
              {reset ? "The layout is reset" : "Reset the layout"}
            </Button>
          </Row>
        </Rows>
      </Section>
      <Section title="Account">
        <Loaded query={useRead("GetIdentity", {})}>
          {({ user, role, version, team }) => (
            <Rows>
              <Row title="User">{user}</Row>
              <Row title="Role">{words(role)}</Row>
              <Row title="Server">
                {location.host}, Terret {version}
              </Row>
              {!team && (
                <Row title="Team" about="You are the only user of this server.">
                  <LinkButton href="/team">Add people</LinkButton>
                </Row>
              )}
              <Row title="Sign out" about="Only this browser. Your runs go on.">
                <Action icon={LogOut} run={signOut}>
                  Sign out
                </Action>
              </Row>
            </Rows>
          )}
        </Loaded>
      </Section>
    </div>
  );
}
