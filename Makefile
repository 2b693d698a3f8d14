# make install | demo | console | test | gazebo | clean. docs/guides/install.md explains the variables.
# The ROS wheels have no build for a newer Python than that in .python-version.
PYTHON ?= $(shell command -v python$(shell cat .python-version) || echo python3)
VENV ?= .venv
WHEELS ?=
DAYS ?= 3
LONG ?=

BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest $(if $(LONG),,-m "not long")
INTERFACES := $(shell find interfaces)
SOURCES := $(shell find mtrl_ros -name '*.py')
KERNELS := $(patsubst mtrl_ros/%/warmup.py,$(VENV)/kernels-%,$(wildcard mtrl_ros/*/warmup.py))

# The wheels must not meet a ROS that the shell has sourced.
unexport AMENT_PREFIX_PATH CMAKE_PREFIX_PATH COLCON_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH
unexport RMW_IMPLEMENTATION ROS_DISTRO _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: install kernels demo console gazebo test test-programs test-nodes test-logic lint clean

install: $(VENV)/installed
	@$(BIN)/python -m compileall -q mtrl_ros # even if PYTHONDONTWRITEBYTECODE is set
	@$(MAKE) --no-print-directory --silent --jobs=2 kernels

# Each choice of wheels starts from an empty environment, since the releases cannot be mixed.
$(VENV)/created-$(WHEELS):
	$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv==0.14.1
	@touch $@

$(VENV)/installed: $(VENV)/created-$(WHEELS) setup.py pyproject.toml constraints.txt $(INTERFACES)
	@echo "Installing the libraries and generating the ROS interfaces: a minute or two."
	MTRL_ROS_WHEELS=$(WHEELS) $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraints constraints.txt --reinstall-package mtrl_ros --editable '.[dev,gymnasium]'
	@touch $@

kernels: $(VENV)/simulated
	@:

# A short clean compiles the simulator's kernels, once the robot's have been compiled side by side.
$(VENV)/simulated: $(KERNELS)
	@$(BIN)/mtrl simulate hotel_room --no-memory --time-budget 20 --out $(VENV)/warm-up >/dev/null
	@touch $@

$(VENV)/kernels-%: $(VENV)/installed $(SOURCES)
	@echo "Compiling the kernels of $*/"
	@$(BIN)/python -c 'from mtrl_ros.$*.warmup import warm_up; warm_up()'
	@touch $@

demo: install
	$(BIN)/mtrl launch hotel_clean days:=$(DAYS) memory:=out/demo/memory.sqlite out:=out/demo
	@$(BIN)/mtrl report --memory out/demo/memory.sqlite --out out/demo

# A simulated hotel wing that waits for orders from the page.
console: install
	$(BIN)/mtrl launch hotel_clean world:=hotel_wing days:=0 speed:=3 memory:=out/console/memory.sqlite

gazebo: install
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt py-rattler
	@$(BIN)/python -m mtrl_ros.sim.gazebo.install .gazebo
	$(BIN)/mtrl launch hotel_clean sim:=gazebo days:=$(DAYS) memory:=out/gazebo/memory.sqlite out:=out/gazebo
	@$(BIN)/mtrl report --memory out/gazebo/memory.sqlite --out out/gazebo

lint: $(VENV)/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# The console's tests need a browser and an MQTT broker. Only root can install them unasked.
MISSING = $(foreach each,chromium mosquitto,$(if $(shell PATH="$$PATH:/usr/sbin" command -v $(each)),,$(each)))
test-programs:
	@set -- $(MISSING); [ $$# = 0 ] || { [ "$$(id -u)" = 0 ] && apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$$@" >/dev/null; } || \
		echo "Some tests will be skipped without: sudo apt-get install $$*"

test:
	@$(MAKE) --no-print-directory --jobs=2 test-programs $(VENV)/installed
	@$(MAKE) --no-print-directory install
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=target test-nodes test-logic

test-nodes:
	ROS_PYTHON_CHECK_FIELDS=1 $(PYTEST) test/ros

# The tests of real nodes keep time by the wall clock, so these get only the time that they leave.
test-logic:
	@nice -n 19 $(MAKE) --no-print-directory lint
	nice -n 19 $(PYTEST) --numprocesses 2 --dist worksteal --ignore test/ros

clean:
	rm -rf $(VENV) build mtrl_ros.egg-info
